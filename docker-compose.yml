# A trial installation with a cluster of its own: `docker compose up`, then open http://127.0.0.1:8000.
# The service `seed` prints the sign-ins. For production, see docs/deploying.md.
name: slipway

x-portal: &portal
  image: &image slipway-trial  # which the service `keys` builds
  pull_policy: never
  init: true
  networks: [stores, cluster]
  volumes: ["home:/var/lib/slipway", "access:/access:ro"]
  environment:
    SLIPWAY_URL: http://127.0.0.1:${SLIPWAY_PORT:-8000}
    SLIPWAY_SITES_DOMAIN: localhost
    SLIPWAY_SANDBOX: "1"
    SLIPWAY_EXAMPLE_IMAGE: tensorflow/tensorflow:2.22.0
    SLIPWAY_SLOWDOWN: ${SLIPWAY_SLOWDOWN:-}

x-process: &process
  <<: *portal
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck:
    test: find /tmp/pulse -mmin -1 | grep -q .
    <<: &check-timing {interval: 10s, timeout: 1m, start_period: 30m}  # k3s first downloads its own images

services:
  # Makes the keys at the first start. `slipway manage` finds them in the home folder.
  keys:
    image: *image
    build: .
    pull_policy: build  # so that `up` follows a change of the source
    command: python -m portal.sandbox.compose_keys postgres:5432 redis:6379
    network_mode: none
    volumes: ["home:/var/lib/slipway"]

  postgres:
    image: postgres:18
    restart: unless-stopped
    networks: [stores]
    volumes: ["postgres:/var/lib/postgresql", "home:/keys:ro"]
    environment: {POSTGRES_USER: slipway, POSTGRES_PASSWORD_FILE: /keys/postgres-password}
    depends_on:
      keys: {condition: service_completed_successfully}
    healthcheck: {test: pg_isready -h 127.0.0.1 -U slipway, <<: *check-timing}

  redis:
    image: redis:8
    command: redis-server /keys/redis.conf
    restart: unless-stopped
    networks: [stores]
    tmpfs: [/data]
    volumes: ["home:/keys:ro"]
    depends_on:
      keys: {condition: service_completed_successfully}
    healthcheck: {test: redis-cli ping | grep -q NOAUTH, <<: *check-timing}

  k3s:
    image: &k3s rancher/k3s:v1.34.3-k3s1
    command: >-
      server --tls-san=k3s --node-name=k3s --node-label=slipway/pool=a100 --write-kubeconfig=/admin/kubeconfig
      --disable=traefik,servicelb,metrics-server --disable-network-policy
    privileged: true
    restart: unless-stopped
    networks: [cluster]
    # Each of the image's volumes is named here, or every `down` would leave a nameless one behind.
    tmpfs: [/run, /var/run, /var/lib/cni]
    volumes:
      - k3s:/var/lib/rancher/k3s
      - k3s-admin:/admin
      - k3s-kubelet:/var/lib/kubelet
      - k3s-logs:/var/log
      - k3s-node:/etc/rancher/node
      - outputs:/outputs
    environment: {KUBECONFIG: /admin/kubeconfig}
    healthcheck:
      test: kubectl -n kube-system wait --for=condition=Available --timeout=45s deployment/coredns
      <<: *check-timing

  # Does an admin's part on the cluster, so the portal never holds admin rights. Then it stands in for a device
  # plugin: the node advertises 4 GPUs, which a kubelet forgets when it starts again.
  access:
    image: *k3s
    entrypoint: [sh, -ec]
    command:
      - |
        advertise() {
          gpus='{"nvidia.com/gpu": "4"}'
          kubectl patch "$$(kubectl get nodes -o name)" --subresource=status --type=merge \
            -p "{\"status\": {\"capacity\": $$gpus, \"allocatable\": $$gpus}}" >/dev/null
        }
        sed "s|//127.0.0.1:|//$$K3S_HOST:|" /admin/kubeconfig >"$$KUBECONFIG"
        kubectl apply -f /deploy/access.yaml
        for namespace in $$NAMESPACES; do
          sed "s/NAMESPACE/$$namespace/" /deploy/compose-outputs.yaml | kubectl apply -f -
        done
        advertise
        tr -d '\r' </deploy/kubeconfig.sh | sh >/access/draft  # Git on Windows may have added them
        mv /access/draft /access/kubeconfig
        while sleep 15; do advertise; done
    init: true
    restart: unless-stopped
    networks: [cluster]
    tmpfs: [/var/lib/cni, /var/lib/kubelet, /var/lib/rancher/k3s, /var/log]
    volumes: ["k3s-admin:/admin:ro", "access:/access", "./deploy:/deploy:ro"]
    environment: {K3S_HOST: k3s, KUBECONFIG: /tmp/kubeconfig, NAMESPACES: slipway-vision slipway-speech}
    depends_on:
      k3s: {condition: service_healthy}
    healthcheck: {test: test -s /access/kubeconfig, <<: *check-timing}

  migrate:
    <<: *portal
    command: slipway manage migrate
    depends_on:
      postgres: {condition: service_healthy}

  seed:
    <<: *portal
    command: slipway manage seed_compose /access/kubeconfig
    restart: on-failure:3  # its check of the cluster may give up on a slow download
    depends_on:
      access: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}

  web:
    <<: *process
    command: slipway manage serve web --host=0.0.0.0 --port=8000
    ports: ["127.0.0.1:${SLIPWAY_PORT:-8000}:8000"]
    healthcheck:
      test: no_proxy='*' python -c "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"
      <<: *check-timing

  worker:
    <<: *process
    command: slipway manage serve worker --pulse=/tmp/pulse

  beat:
    <<: *process
    command: slipway manage serve beat --pulse=/tmp/pulse

  watcher:
    <<: *process
    command: slipway manage serve watcher --pulse=/tmp/pulse

networks:
  cluster:
  stores: {internal: true}  # out of the reach of jobs

volumes: {access: {}, home: {}, k3s: {}, k3s-admin: {}, k3s-kubelet: {}, k3s-logs: {}, k3s-node: {}, outputs: {}, postgres: {}}
