# One organisation's site. Build the image with `docker build --tag bgfl .`, and copy this file to compose.yml in a
# folder that holds the site's datasets. There:
#
#   export BGFL_USER=$(id -u):$(id -g) BGFL_PASSWORD_FILE=~/bgfl-password
#   docker compose run --rm site join INVITATION --name NAME --dataset machines=machines.csv
#   docker compose up --detach
#   docker compose exec site bgfl doctor
#
# The site's files appear in that folder, where site.toml can be edited. No port is published.

services:
  site:
    image: bgfl
    pull_policy: never
    command: [site]
    user: ${BGFL_USER:?set it to the owner of this folder, as UID:GID}
    environment:
      BGFL_PASSWORD_FILE: /run/secrets/password
      HOME: /data
      USER: bgfl
    secrets: [password]
    volumes: [".:/data"]
    restart: unless-stopped
    stop_grace_period: 30s
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: {driver: local}

secrets:
  password:
    file: ${BGFL_PASSWORD_FILE:?name the file that holds the key's password}
