# The testbed: a chain, three sites of three nodes, and a publisher with the API. See docs/testbed.md.
name: bgfl

x-container: &container
  image: bgfl
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-part: &part
  <<: *container
  entrypoint: [bgfl, testbed, part]
  restart: unless-stopped
  healthcheck:
    test: [CMD, python, -S, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8546); c.request('GET', '/'); assert c.getresponse().status == 200"]
    interval: 5s
    timeout: 10s
    start_period: 10m

x-site: &site
  <<: *part
  depends_on:
    chain: {condition: service_healthy}

services:
  # Makes each part's secret on the first start, and ends.
  setup:
    <<: *container
    build:
      context: .
      args: [BASE_IMAGE, UV_TORCH_BACKEND]
    entrypoint: [bgfl, testbed, prepare, /parts]
    network_mode: none
    volumes:
      - chain:/parts/chain
      - publisher:/parts/publisher
      - site-1:/parts/site-1
      - site-2:/parts/site-2
      - site-3:/parts/site-3

  chain:
    <<: *part
    command: [chain]
    volumes: ["chain:/data"]
    ports: ["127.0.0.1:${BGFL_CHAIN_PORT:-8545}:8545"]
    depends_on:
      setup: {condition: service_completed_successfully}

  site-1: {<<: *site, command: [site-1], volumes: ["site-1:/data"]}
  site-2: {<<: *site, command: [site-2], volumes: ["site-2:/data"]}
  site-3: {<<: *site, command: [site-3], volumes: ["site-3:/data"]}

  publisher:
    <<: *site
    command:
      - publisher
      - --ipfs-host=0.0.0.0
      - --user-chain-port=${BGFL_CHAIN_PORT:-8545}
      - --user-ipfs-port=${BGFL_IPFS_PORT:-5001}
    volumes: ["publisher:/data"]
    ports:
      - 127.0.0.1:${BGFL_API_PORT:-8000}:8000
      - 127.0.0.1:${BGFL_IPFS_PORT:-5001}:5001

volumes:
  chain:
  publisher:
  site-1:
  site-2:
  site-3:
