"""A background task that fails is logged without its variables."""

import asyncio

from whowhere_services.runtime.tasks import BackgroundTasks


def test_the_log_of_a_failed_task_holds_the_error_and_no_variable(capsys):
    async def fail(name):
        raise ValueError(f"a name of {len(name)} letters")

    async def run(name):
        with BackgroundTasks(fail(name)) as tasks:
            await asyncio.sleep(0.01)
        return tasks.have_failed

    assert asyncio.run(run("green_top"))
    log = "".join(capsys.readouterr())
    assert "a name of 9 letters" in log
    assert "green_top" not in log
