# For `promtool test rules`. Each alert is quiet while all is well or the fault is brief, and then fires.
rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 15s
tests:
  - name: a robot that moves to another gateway is not silent, and one that stays away is
    interval: 1m
    input_series:
      - {series: 'whowhere_robots{instance="a"}', values: "2 2 1 1 1 1 1 1 1 1 1"}
      - {series: 'whowhere_robots{instance="b"}', values: "1 1 1 2 2 2 2 1 1 1 1"}
    alert_rule_test:
      - {alertname: RobotSilent, eval_time: 6m}
      - alertname: RobotSilent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Robots that streamed in the last half hour, and do not now: 1."}

  - name: a robot that two gateways count for a minute does not go silent
    interval: 15s
    input_series:
      - {series: 'whowhere_robots{instance="a"}', values: "2x23 1x60"}
      - {series: 'whowhere_robots{instance="b"}', values: "1x19 2x64"}
    alert_rule_test:
      - {alertname: RobotSilent, eval_time: 9m}
      - {alertname: RobotSilent, eval_time: 20m}

  - name: a fault lasts, and events are lost
    interval: 15s
    input_series:
      - {series: 'whowhere_faults{code="clock_skew"}', values: "0 1 0 0 0 0 0 0 1x10"}
      - {series: 'whowhere_faults{code="sensor_silent"}', values: "1x18"}
      - {series: 'whowhere_drops_total{kind="event",reason="unavailable"}', values: "0x8 5x10"}
    alert_rule_test:
      - {alertname: RobotFault, eval_time: 90s}
      - {alertname: EventsLost, eval_time: 90s}
      - alertname: RobotFault
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, code: clock_skew}
            exp_annotations: {summary: "Faults with the code clock_skew in robots' results: 1."}
      - alertname: EventsLost
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A gateway could not store some events or sightings. Its log says how many.}

  - name: a camera is knocked askew
    interval: 15s
    input_series:
      - {series: 'whowhere_faults{code="misaligned"}', values: "0 1 0 0 0 0 0 0 1x10"}
    alert_rule_test:
      - {alertname: CameraMisaligned, eval_time: 90s}
      - {alertname: RobotFault, eval_time: 4m}
      - alertname: CameraMisaligned
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Cameras that disagree with their robot's laser, and so give no names: 1."

  - name: sensors stop
    interval: 15s
    input_series:
      - {series: whowhere_blind_robots, values: "0 1 0 0 0 0 0 0 1x10"}
      - {series: 'whowhere_sensors{kind="laser",state="ok"}', values: "3x18"}
      - {series: 'whowhere_sensors{kind="color",state="silent"}', values: "0 1 0 0 0 0 0 0 2x10"}
    alert_rule_test:
      - {alertname: RobotBlind, eval_time: 15s}
      - {alertname: SensorBlind, eval_time: 90s}
      - alertname: RobotBlind
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Robots that are connected, but see nothing: 1."}
      - alertname: SensorBlind
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, kind: color, state: silent}
            exp_annotations: {summary: "Sensors of the kind color that are silent: 2."}

  - name: after ten minutes one result in twenty is late
    interval: 1m
    input_series:
      - {series: 'whowhere_result_seconds_bucket{le="0.1"}', values: "0+1000x10 10950+950x10"}
      - {series: 'whowhere_result_seconds_bucket{le="0.25"}', values: "0+1000x21"}
      - {series: 'whowhere_result_seconds_bucket{le="+Inf"}', values: "0+1000x21"}
    alert_rule_test:
      - {alertname: ResultsLate, eval_time: 10m}
      - alertname: ResultsLate
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: More than one result in a hundred takes over 100 ms.}

  - name: a stranger passes
    interval: 30s
    input_series:
      - {series: 'whowhere_events_total{kind="identified"}', values: "0+1x20"}
      - {series: 'whowhere_events_total{kind="stranger"}', values: "0x6 1x13"}
    alert_rule_test:
      - {alertname: StrangerSeen, eval_time: 3m}
      - alertname: StrangerSeen
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: A robot has seen somebody who is not in the gallery.}
      - {alertname: StrangerSeen, eval_time: 8m}

  - name: the database, the detector and the gateway go down
    interval: 15s
    input_series:
      - {series: whowhere_database_up, values: "1x8 0x8"}
      - {series: 'whowhere_backend_up{service="detector"}', values: "1x8 0x8"}
      - {series: 'whowhere_info{service="gateway"}', values: "1x8 stale"}
    alert_rule_test:
      - {alertname: DatabaseDown, eval_time: 2m}
      - {alertname: ServiceDown, eval_time: 2m}
      - alertname: DatabaseDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The gallery's database does not answer. Naming goes on, but nothing can be stored.
      - alertname: ServiceDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, service: detector}
            exp_annotations: {summary: The detector service cannot be reached.}
          - exp_labels: {severity: critical, service: gateway}
            exp_annotations: {summary: The gateway service cannot be reached.}

  - name: a receiver of alerts is down for a moment, and then for long
    interval: 1m
    input_series:
      - {series: whowhere_alerts_waiting, values: "1 1 0 3x9"}
    alert_rule_test:
      - {alertname: AlertsUndelivered, eval_time: 6m}
      - alertname: AlertsUndelivered
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Alerts have been waiting for a receiver for 5 minutes. The log of `whowhere alerts` says which.
