"""The S3-compatible bucket that the settings name."""

import logging
from functools import cache
from importlib import import_module
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from django.conf import settings

from slipway.slowdown import stretched

log = logging.getLogger(__name__)


class Unavailable(Exception):
    """Its text is fit to show to anyone. The cause is in the portal's log."""


def put(name: str, content: bytes) -> None:
    _call("put_object", name, Body=content)


def get(name: str) -> bytes:
    return _call("get_object", name)


def delete(name: str) -> None:
    _call("delete_object", name)


def _call(operation: str, name: str, **arguments: bytes) -> bytes:
    if not settings.SLIPWAY_S3_BUCKET:
        raise Unavailable("This is stored in a bucket, and the portal's SLIPWAY_S3_BUCKET is no longer set.")
    key = f"{settings.SLIPWAY_S3_PREFIX}/{name}".lstrip("/")
    try:
        call = getattr(_client(settings.SLIPWAY_S3_ENDPOINT), operation)
        body = call(Bucket=settings.SLIPWAY_S3_BUCKET, Key=key, **arguments).get("Body")
        return bytes(body.read()) if body else b""
    except (BotoCoreError, ClientError) as error:
        log.warning("The bucket %s failed on %s: %s", settings.SLIPWAY_S3_BUCKET, key, error)
        raise Unavailable("The portal's object storage failed. Admins find the cause in its log.") from error


@cache
def _client(endpoint: str) -> Any:
    """All threads share it. boto3 is slow to import, and most installations have no bucket."""
    config = import_module("botocore.config").Config(
        connect_timeout=stretched(3),
        read_timeout=stretched(15),
        retries={"total_max_attempts": 2},
        # Many S3-compatible servers do not know AWS's newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return import_module("boto3").Session().client("s3", endpoint_url=endpoint or None, config=config)
