"""Takes a team's chunks, and lists of them. A digest means something only within the team that sent its content."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from jobs.blobs import store
from jobs.code import parsing
from jobs.code.reading import Expired, stored_entries
from jobs.coordination import heavy
from jobs.coordination.locks import lock_for_transaction
from jobs.models import Code, CodeChunk
from quotas.models import Team
from slipway.chunks import digest_of_parts
from slipway.spec import Problem, SpecError
from slipway.units import format_memory

_MAX_LIGHT_BYTES = 2**18
_MAX_LIGHT_CHUNKS = 8


@dataclass(frozen=True)
class Commit:
    code: Code | None
    missing: list[int]  # positions in the list of chunks


def used_bytes(team: Team) -> int:
    return team.code_chunks.aggregate(total=Sum("stored_size"))["total"] or 0


def lock(team_id: int) -> None:
    lock_for_transaction(f"code of team {team_id}")


def add_chunks(team: Team, body: bytes) -> list[str]:
    """Returns their digests. Raises SpecError."""
    received: list[parsing.Received] = []
    try:
        for chunk in parsing.receive(body):  # a few KiB of gzip can hold a hundred MiB
            received.append(chunk)
            heavy.defer_if(lambda: sum(each.size for each in received) > _MAX_LIGHT_BYTES)
    except parsing.Malformed as error:
        raise _refusal(str(error)) from None
    fresh = _fresh_within_cap(team, received)
    blobs = dict(zip(fresh, store.write([chunk.compressed for chunk in fresh.values()]), strict=True))
    with transaction.atomic():
        lock(team.pk)
        CodeChunk.objects.bulk_create(
            CodeChunk(
                team=team,
                digest=digest,
                blob_id=blobs[digest],
                size=chunk.size,
                stored_size=len(chunk.compressed),
                entries=chunk.entries,
            )
            for digest, chunk in _fresh_within_cap(team, list(fresh.values())).items()
        )
    return [chunk.digest for chunk in received]


def commit(team: Team, digests: Sequence[str]) -> Commit:
    """Makes code of these chunks, if the team has them all. Raises SpecError."""
    digest = digest_of_parts(digests)
    if known := use(team, digest):
        return Commit(known, [])
    if missing := _missing(team, digests):
        return Commit(None, missing)
    heavy.defer_if(lambda: len(digests) > _MAX_LIGHT_CHUNKS)
    try:
        file_count, size = _measure(team, digests)
    except Expired:
        return Commit(None, _missing(team, digests))
    with transaction.atomic():
        lock(team.pk)  # so that none of the chunks expires from here on
        if missing := _missing(team, digests):
            return Commit(None, missing)
        sizes = dict(team.code_chunks.filter(digest__in=digests).values_list("digest", "stored_size"))
        fields = {"chunks": digests, "file_count": file_count, "size": size}
        fields["stored_size"] = sum(sizes[each] for each in digests)
        return Commit(Code.objects.get_or_create(team=team, digest=digest, defaults=fields)[0], [])


def use(team: Team, digest: str) -> Code | None:
    """The team's code of that id, which is now kept for another period."""
    found = team.codes.filter(digest=digest)
    return found.first() if found.update(used_at=timezone.now()) else None


def _missing(team: Team, digests: Sequence[str]) -> list[int]:
    present = set(team.code_chunks.filter(digest__in=digests).values_list("digest", flat=True))
    first_positions = {digest: position for position, digest in reversed(list(enumerate(digests)))}
    return sorted(position for digest, position in first_positions.items() if digest not in present)


def _measure(team: Team, digests: Sequence[str]) -> tuple[int, int]:
    count = size = 0
    try:
        for entry in parsing.checked(stored_entries(team.pk, digests)):
            count, size = count + 1, size + entry.size
            if count > settings.SLIPWAY_CODE_MAX_FILES:
                raise _refusal(f"The code has more than {settings.SLIPWAY_CODE_MAX_FILES:,} files, which is the limit.")
            if size > settings.SLIPWAY_CODE_LIMIT:
                raise _refusal(f"The code is over {format_memory(settings.SLIPWAY_CODE_LIMIT)}, which is the limit.")
    except parsing.Malformed as error:
        raise _refusal(str(error)) from None
    return count, size


def _fresh_within_cap(team: Team, received: Sequence[parsing.Received]) -> dict[str, parsing.Received]:
    fresh = {chunk.digest: chunk for chunk in received}
    for digest in team.code_chunks.filter(digest__in=list(fresh)).values_list("digest", flat=True):
        del fresh[digest]
    cap, added = settings.SLIPWAY_TEAM_CODE_LIMIT, sum(len(chunk.compressed) for chunk in fresh.values())
    if cap and added and (used := used_bytes(team)) + added > cap:
        days = settings.SLIPWAY_CODE_RETENTION.days
        raise _refusal(
            f"{team} may store {format_memory(cap)} of code, has {format_memory(used)}, and this would pass that. "
            + (f"Code is removed {days} days after its last use. " if days else "")
            + "Send less, or ask an admin to raise the limit."
        )
    return fresh


def _refusal(message: str) -> SpecError:
    return SpecError([Problem("code", message)])
