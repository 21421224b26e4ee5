import asyncio

from whowhere_services.gateway.scheduling.queue import DropOldestQueue


def test_a_full_queue_keeps_the_newest():
    async def read():
        queue = DropOldestQueue(2, "test", "full")
        for item in range(5):
            queue.put(item)
        queue.close()
        return [item async for item in queue]

    assert asyncio.run(read()) == [3, 4]
