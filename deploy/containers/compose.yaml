# A daemon, and a program with no driver and no device node:
#   docker compose -f deploy/containers/compose.yaml run app
name: telewarp
services:
  daemon:
    image: telewarp-server
    build: {context: ../.., dockerfile: deploy/containers/Containerfile, target: server}
    command: ["--stop-timeout", "60s"]
    stop_grace_period: 75s
    # With no GPU, kernels run on the CPU. For an AMD or Intel GPU, with the id from `getent group render`:
    # devices: [/dev/dri]
    # group_add: ["105"]
    # For an NVIDIA GPU:
    # devices: [nvidia.com/gpu=all]
    cap_drop: [ALL]
    network_mode: none
    volumes: ["socket:/run/telewarp", "state:/var/lib/telewarp"]
    healthcheck:
      test: ["CMD", "telewarp", "status"]
      interval: 5s
      start_period: 300s

  app:
    image: telewarp-client
    build: {context: ../.., dockerfile: deploy/containers/Containerfile, target: client}
    depends_on:
      daemon: {condition: service_healthy}
    environment: {TELEWARP_SERVER: "unix:/run/telewarp/telewarp.sock"}
    cap_drop: [ALL]
    network_mode: none
    volumes: ["socket:/run/telewarp:ro"]

volumes:
  socket:
  state:
