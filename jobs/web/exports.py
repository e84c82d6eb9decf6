"""A spec as YAML, as a curl command and as a slipway command."""

from typing import Any

from django.conf import settings

from jobs.submission.sweeps import defer_if_many
from jobs.web.spec_form import is_sweep
from slipway.spec import parse_spec, parse_sweep, to_yaml


def normalized(document: Any) -> dict[str, Any]:
    """A spec or a sweep, validated and in canonical form."""
    if not is_sweep(document):
        return parse_spec(document).to_data()
    sweep = parse_sweep(document, on_count=defer_if_many)
    rest = {key: value for key, value in document.items() if key not in ("job", "name")}
    canonical = {key: getattr(sweep, key) for key in ("goal", "max_parallel", "rank_by", "search", "count", "seed")}
    canonical["early_stop"] = sweep.early_stop and sweep.early_stop.to_data()
    job = parse_spec(document["job"] | {"name": sweep.name}).to_data()
    return {"job": job} | rest | {key: value for key, value in canonical.items() if key in rest}


def exports(document: dict[str, Any]) -> dict[str, str]:
    text, kind = to_yaml(normalized(document)), "sweep" if is_sweep(document) else "job"
    # No line of this YAML is the bare word: each is indented, or has a colon or a dash.
    here = f"<<'SPEC'\n{text}SPEC\n"
    headers = "-H \"Authorization: Bearer $SLIPWAY_TOKEN\" -H 'Content-Type: application/yaml'"
    return {
        "YAML": text,
        "curl": f"curl {settings.SLIPWAY_URL}/api/v1/{kind}s/ \\\n  {headers} \\\n  --data-binary @- {here}",
        "CLI": f"slipway {'sweep submit' if kind == 'sweep' else 'submit'} - {here}",
    }
