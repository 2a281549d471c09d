"""A feed as a Cloud Workflows definition, in which each step is a call to the function."""

import json
import re

from bqfeed.errors import ConfigError
from bqfeed.spec.resolved import Feed

_START = """\
main:
  steps:
    - begin:
        assign:
          - run:
              outcomes: []
              failed: false
"""
_STEP = """\
    - {id}:
        call: take_step
        args:
          feed: {feed}
          step: {step}
          run: ${{run}}
        result: run
"""
_END = """\
    - judge:
        switch:
          - condition: ${run.failed}
            raise: ${"A step failed. " + json.encode_to_string(run.outcomes)}
    - finish:
        return: ${run.outcomes}

# Calls the function until the step is through. Repeating a call never repeats finished work.
take_step:
  params: [feed, step, run]
  steps:
    - ask:
        try:
          call: http.post
          args:
            url: ${sys.get_env("BQFEED_FUNCTION")}
            auth:
              type: OIDC
            timeout: 600
            body:
              feed: ${feed}
              step: ${step}
          result: reply
        retry:
          predicate: ${http.default_retry_predicate}
          max_retries: 20
          backoff:
            initial_delay: 2
            max_delay: 120
            multiplier: 2
    - collect:
        for:
          value: outcome
          in: ${reply.body.outcomes}
          steps:
            - add:
                assign:
                  - run.outcomes: ${list.concat(run.outcomes, outcome)}
    - note:
        assign:
          - run.failed: ${run.failed or reply.body.failed}
    - decide:
        switch:
          - condition: ${not reply.body.again}
            return: ${run}
    - pause:
        call: sys.sleep
        args:
          seconds: ${reply.body.wait}
        next: ask
"""


def definition(feed: Feed) -> str:
    steps = [
        _STEP.format(id=_id(number, step.name), feed=_text(step.feed), step=_text(step.name))
        for number, step in enumerate(feed.steps, 1)
    ]
    return "".join([_START, *steps, _END])


def _id(number: int, name: str) -> str:
    return f"step_{number}_{re.sub('[^A-Za-z0-9]+', '_', name)}"[:64].rstrip("_")


def _text(name: str) -> str:
    if "${" in name:
        raise ConfigError(f'A workflow would run the name "{name}" as code.', hint="Rename it.")
    return json.dumps(name, ensure_ascii=False)
