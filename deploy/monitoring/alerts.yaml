groups:
  - name: whowhere
    rules:
      - alert: RobotSilent
        # A robot whose link is dead ends its stream, so it shows as one robot fewer.
        # A robot that changes gateway is counted twice for a moment, so a count must last 2 minutes to be believed.
        expr: max_over_time(min_over_time(sum(whowhere_robots)[2m:15s])[30m:15s]) - sum(whowhere_robots) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Robots that streamed in the last half hour, and do not now: {{ $value }}."
      - alert: RobotBlind
        expr: sum(whowhere_blind_robots) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Robots that are connected, but see nothing: {{ $value }}."
      - alert: SensorBlind
        expr: sum by (kind, state) (whowhere_sensors{state=~"silent|degraded"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Sensors of the kind {{ $labels.kind }} that are {{ $labels.state }}: {{ $value }}."
      - alert: RobotFault
        # SensorBlind and CameraMisaligned report the two codes that are left out.
        expr: sum by (code) (whowhere_faults{code!~"sensor_silent|misaligned"}) > 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Faults with the code {{ $labels.code }} in robots' results: {{ $value }}."
      - alert: CameraMisaligned
        expr: sum(whowhere_faults{code="misaligned"}) > 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Cameras that disagree with their robot's laser, and so give no names: {{ $value }}."
      - alert: EventsLost
        expr: sum(increase(whowhere_drops_total{kind="event"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A gateway could not store some events or sightings. Its log says how many.
      - alert: ResultsLate
        expr: histogram_quantile(0.99, sum by (le) (rate(whowhere_result_seconds_bucket[2m]))) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than one result in a hundred takes over 100 ms.
      - alert: StrangerSeen
        expr: sum(increase(whowhere_events_total{kind="stranger"}[2m])) > 0
        labels: {severity: info}
        annotations:
          summary: A robot has seen somebody who is not in the gallery.
      - alert: DatabaseDown
        expr: min(whowhere_database_up) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The gallery's database does not answer. Naming goes on, but nothing can be stored.
      - alert: ServiceDown
        expr: min by (service) (whowhere_backend_up) == 0 or absent(whowhere_info{service="gateway"})
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.service }} service cannot be reached."
      - alert: AlertsUndelivered
        expr: max(whowhere_alerts_waiting) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Alerts have been waiting for a receiver for 5 minutes. The log of `whowhere alerts` says which.
