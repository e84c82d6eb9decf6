"""An empty sandbox cluster with what a platform team already has: PostgreSQL, Redis and an ingress controller."""

import secrets
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from portal.sandbox import cluster, debian, privileges, programs, services, versions
from portal.sandbox.processes import Daemon, running
from portal.sandbox.provider import loop
from portal.sandbox.root.config import API_PORT, GATEWAY, ClusterConfig
from tests.helm import images

# Without kube-proxy, the address of kubernetes.default.svc leads nowhere.
API_SERVER = f"https://{GATEWAY}:{API_PORT}"
_PASSWORD = secrets.token_hex(16)
DATABASE_URL = f"postgres://slipway:{_PASSWORD}@services.platform.svc.cluster.local/postgres"
REDIS_URL = f"redis://:{_PASSWORD}@services.platform.svc.cluster.local/0"
_SCRIPTS = {
    "postgres": """cd /tmp; echo "$PASSWORD" >password
        initdb --username=slipway --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync data
        echo host all all all scram-sha-256 >>data/pg_hba.conf
        exec postgres -D data --listen_addresses='*' --unix_socket_directories= --fsync=off""",
    "redis": """exec redis-server --requirepass "$PASSWORD" --save ''""",
    "traefik": f"""KUBERNETES_SERVICE_HOST={GATEWAY} KUBERNETES_SERVICE_PORT={API_PORT} exec traefik \
        --providers.kubernetesingress --entrypoints.https.address=:8443 --entrypoints.https.http.tls=true \
        --global.checknewversion=false""",
}
_PORTS = {"postgres": 5432, "redis": 6379, "traefik": 8443}


@contextmanager
def started(folder):
    for name in ("images", "store"):
        (folder / name).mkdir()
    places = {"folder": folder / "cluster", "logs": folder / "logs", "store": folder / "store"}
    parts = {"kubernetes": programs.kubernetes(), "runtime": debian.binaries(), "go_runtime": {"GOGC": "400"}}
    parts["minor_version"] = versions.DEFAULT.minor
    config = ClusterConfig(**places, **parts, images=images.archives(folder / "images"))
    with cluster.started(config, privileges.as_root()) as own, own.connected(), loop.reconciling_onprem(own):
        own.run("create", "namespace", "platform")
        own.run("create", "serviceaccount", "traefik", "--namespace=platform")
        read = ["--verb=get,list,watch", "--resource=services,secrets,nodes,endpointslices,ingresses,ingressclasses"]
        own.run("create", "clusterrole", "traefik", *read)
        own.run("create", "clusterrolebinding", "traefik", "--clusterrole=traefik", "--serviceaccount=platform:traefik")
        own.apply(*_services())
        own.run("wait", "--for=condition=Ready", "pod/services", "--namespace=platform", "--timeout=300s")
        yield own


@contextmanager
def ingress_port(own):
    """A port on loopback that leads to Traefik."""
    command = [own.kubectl, f"--kubeconfig={own.kubeconfig}", f"--cache-dir={own.kubeconfig.parent}/cache"]
    port = services.free_port()
    command += ["port-forward", "--namespace=platform", "pod/services", "--address=127.0.0.1", f"{port}:8443"]
    with running(Daemon("port-forward", command, own.logs)):  # kubectl ends if one of its connections breaks
        yield port


def certificate(*names):
    """A self-signed one and its key, as a TLS Secret holds them."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject, day = x509.Name.from_rfc4514_string(f"CN={names[0]}"), timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName(list(map(x509.DNSName, names))), critical=False)
    pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return {
        "tls.crt": builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(),
        "tls.key": key.private_bytes(pem, layout, serialization.NoEncryption()).decode(),
    }


def _services():
    metadata = {"name": "services", "namespace": "platform", "labels": {"app": "services"}}
    containers = [
        {
            "name": name,
            "image": images.SERVICES,
            "command": ["sh", "-ec", script],
            "env": [{"name": "PASSWORD", "value": _PASSWORD}],
            "readinessProbe": {"tcpSocket": {"port": _PORTS[name]}, "periodSeconds": 2, "failureThreshold": 100},
        }
        for name, script in _SCRIPTS.items()
    ]
    pod = {"containers": containers, "serviceAccountName": "traefik", "securityContext": {"runAsUser": 65534}}
    service = {"clusterIP": "None", "selector": metadata["labels"]}
    return [
        {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}
        for kind, spec in (("Pod", pod), ("Service", service))
    ]
