"""Keeps the webhook's self-signed certificate, and renews it with no failed admission.

A successor is first only trusted. It is served once the API server has had time to learn of it, and its predecessor
stays trusted until the renewal after that.
"""

import base64
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from learnpolicy_operator.cluster.installation import CERTIFICATE_SECRET, WEBHOOK_CONFIGURATION, WEBHOOK_SERVICE
from learnpolicy_operator.cluster.kube.client import SECRETS, WEBHOOKS
from learnpolicy_operator.controller.loop.context import Context, log

# A new or replaced webhook configuration has no caBundle, and admits pods without the library until the next look.
LOOK_SECONDS = 5
_CLOCK_SKEW = timedelta(minutes=5)


def issue(namespace: str, now: datetime, lifetime: timedelta) -> tuple[bytes, bytes]:
    key, host = ec.generate_private_key(ec.SECP256R1()), f"{WEBHOOK_SERVICE}.{namespace}.svc"
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"{WEBHOOK_SERVICE} {now:%Y%m%d%H%M%S}")])
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - _CLOCK_SKEW, now + lifetime
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


class Certificates:
    def __init__(self) -> None:
        self._trusted: tuple[bytes, datetime] | None = None
        """The bundle that the API server has, and since when."""

    def reconcile(self, context: Context) -> None:
        kube, namespace = context.kube, context.installation.namespace
        lifetime = timedelta(seconds=context.installation.certificate_seconds)
        context.again_in(min(LOOK_SECONDS, lifetime.total_seconds() / 30))
        secret = kube.get(SECRETS, namespace, CERTIFICATE_SECRET)
        held = {name: base64.b64decode(value) for name, value in (secret or {}).get("data", {}).items()}
        files = self._renewed(held, namespace, context.now, lifetime)
        if files != held:
            log.info("Renewing the webhook's certificate")
            data = dict.fromkeys(held) | {name: base64.b64encode(value).decode() for name, value in files.items()}
            if secret:
                version = {"resourceVersion": secret["metadata"]["resourceVersion"]}
                kube.merge(SECRETS, namespace, CERTIFICATE_SECRET, {"metadata": version, "data": data})
            else:
                body = {"metadata": {"name": CERTIFICATE_SECRET}, "type": "kubernetes.io/tls", "data": data}
                kube.create(SECRETS, namespace, body)
        self._publish(context, _bundle(files))

    def _renewed(self, files: dict[str, bytes], namespace: str, now: datetime, lifetime: timedelta) -> dict[str, bytes]:
        try:
            left = x509.load_pem_x509_certificate(files["tls.crt"]).not_valid_after_utc - now
        except (KeyError, ValueError):
            left = timedelta()
        if left <= timedelta():
            return dict(zip(("tls.crt", "tls.key"), issue(namespace, now, lifetime), strict=True))
        if "next.crt" in files:
            settled = now - min(timedelta(minutes=1), lifetime / 12)
            if self._trusted and self._trusted[0] == _bundle(files) and self._trusted[1] <= settled:
                return {"tls.crt": files["next.crt"], "tls.key": files["next.key"], "previous.crt": files["tls.crt"]}
        elif not lifetime / 3 <= left <= lifetime + _CLOCK_SKEW:
            return files | dict(zip(("next.crt", "next.key"), issue(namespace, now, lifetime), strict=True))
        return files

    def _publish(self, context: Context, bundle: bytes) -> None:
        configuration = context.kube.get(WEBHOOKS, None, WEBHOOK_CONFIGURATION)
        encoded = base64.b64encode(bundle).decode()
        steps = [
            {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": encoded}
            for index, webhook in enumerate((configuration or {}).get("webhooks", ()))
            if webhook["clientConfig"].get("caBundle") != encoded
        ]
        if steps:
            context.kube.edit(WEBHOOKS, None, WEBHOOK_CONFIGURATION, steps)
        if steps or not self._trusted or self._trusted[0] != bundle:
            self._trusted = bundle, context.now


def _bundle(files: dict[str, bytes]) -> bytes:
    return b"".join(files.get(name, b"") for name in ("previous.crt", "tls.crt", "next.crt"))
