# All four services on one machine, with Prometheus and Grafana. See docs/reference/operations.md.
name: whowhere

x-service: &service
  # The site's files can be read only by their owner.
  user: ${WHOWHERE_USER:?set it to the output of id -u}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - &site {type: bind, source: ../whowhere-site/services, target: /run/site, read_only: true}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:7481/readyz')"]
    interval: 10s
    start_period: 60s

services:
  gateway:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: gateway}
    command: >-
      serve gateway --listen=0.0.0.0:7471 --metrics=0.0.0.0:7481
      --tls=/run/site --callers=/run/site/callers.json --credentials=/run/site/gateway.json
      --tracker=tracker:7471 --detector=detector:7471 --identity=identity:7471
    ports: ["7471:7471"]
  tracker:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: tracker}
    command: >-
      serve tracker --listen=0.0.0.0:7471 --metrics=0.0.0.0:7481
      --tls=/run/site --callers=/run/site/callers.json
    ports: ["7472:7471"]
  detector:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: detector}
    command: >-
      serve detector --listen=0.0.0.0:7471 --metrics=0.0.0.0:7481
      --tls=/run/site --callers=/run/site/callers.json
    ports: ["7473:7471"]
  identity:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: identity}
    command: >-
      serve identity --listen=0.0.0.0:7471 --metrics=0.0.0.0:7481
      --tls=/run/site --callers=/run/site/callers.json --gallery=/data/gallery.db
    ports: ["7474:7471"]
    volumes: [*site, "gallery:/data"]
  # It starts only with `--profile alerts`. See docs/reference/alerts.md.
  alerts:
    <<: *service
    profiles: [alerts]
    build: {context: .., dockerfile: deploy/Dockerfile, target: alerts}
    command: >-
      alerts /run/alerts/rules.yaml --credentials=/run/alerts/alerts.json --metrics=0.0.0.0:7481
      --identity=identity:7471 --gateway=gateway:7471 --state=/data/alerts
    env_file: [{path: ../whowhere-site/alerts/variables.env, required: false}]
    volumes:
      - {type: bind, source: ../whowhere-site/alerts, target: /run/alerts, read_only: true}
      - alerts:/data

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anybody on this machine may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/whowhere/dashboard.json
    volumes:
      - ./monitoring/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/whowhere.yaml:ro
      - ./monitoring/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/whowhere.yaml:ro
      - ./monitoring/dashboard.json:/etc/whowhere/dashboard.json:ro

volumes:
  alerts:
  gallery:
  prometheus:
