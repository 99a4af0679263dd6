"""Asks `fit` and `pending` about the builders' objects."""

import io
import json
from dataclasses import replace

from gputracker.cluster.dumps.manifests import read_manifest
from gputracker.scheduling.fit import fit
from gputracker.scheduling.waiting.pending import pending
from hack.job_builders import NOW
from tests.ledgers import dump_of, loaded_from


def manifest(*bodies):
    return read_manifest(io.BytesIO(json.dumps(dump_of(*bodies)).encode()), "manifest", "default")


def fit_of(ledger, *bodies):
    read = manifest(*bodies)
    return fit(replace(ledger, tables=ledger.tables.with_new(read.tables)), read.jobs)


def waits_of(*objects):
    return pending(loaded_from(*objects).cache.snapshot(), NOW)
