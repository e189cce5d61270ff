# Two replicas on one PostgreSQL, with Prometheus and Grafana. See docs/deploying.md.
name: toolgate

x-replica: &replica
  build: ..
  restart: unless-stopped
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    TOOL_SECRET_KEY: ${TOOL_SECRET_KEY:?set it to the base64 of 32 random bytes}
    TOOL_SECRET_KEY_PREVIOUS: ${TOOL_SECRET_KEY_PREVIOUS:-}
    TOOLGATE_ADMIN_KEY: ${TOOLGATE_ADMIN_KEY:?set it to 16 or more random characters}
    TOOLGATE__STORE__URL: postgres://toolgate:${POSTGRES_PASSWORD:?set it to random hex}@postgres/toolgate
    # Time for a load balancer to see /readyz fail.
    TOOLGATE__SERVER__DRAIN_DELAY_SECS: "5"
  # The delay, 35 s for running calls, and the last writes.
  stop_grace_period: 60s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  toolgate-a:
    <<: *replica
    ports: ["127.0.0.1:8080:8080"]

  toolgate-b:
    <<: *replica
    ports: ["127.0.0.1:8081:8080"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: toolgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to random hex}
    healthcheck:
      # Over TCP, because the server that sets up a new volume listens only on a Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=toolgate]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for the user admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/toolgate.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/toolgate.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/toolgate.json:ro
      - grafana:/var/lib/grafana

volumes:
  postgres:
  prometheus:
  grafana:
