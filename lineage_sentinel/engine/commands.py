"""Hands each operator's command to the part that carries it out."""

from collections.abc import Callable
from typing import Any

from lineage_sentinel.engine.backfills import Backfills
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.engine.on_call import OnCall
from lineage_sentinel.engine.onset_search import OnsetSearch
from lineage_sentinel.engine.overrides import Overrides
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.engine.reviews import Reviews
from lineage_sentinel.engine.silencing import Silencing
from lineage_sentinel.model import commands
from lineage_sentinel.model.commands import Command, Outcome, RefusedError


class Commands:
    def __init__(
        self,
        parts: Parts,
        judging: Judging,
        silencing: Silencing,
        backfills: Backfills,
        dating: OnsetSearch,
    ) -> None:
        on_call, overrides = OnCall(parts), Overrides(parts, judging)
        self._handlers: dict[type[Command], Callable[[Any], Outcome]] = {
            commands.Acknowledge: on_call.acknowledge,
            commands.Resolve: on_call.resolve,
            commands.Open: on_call.open,
            commands.Split: on_call.split,
            commands.Merge: on_call.merge,
            commands.AddSilence: silencing.add,
            commands.EndSilence: silencing.end,
            commands.LockBackfill: backfills.hold,
            commands.ClaimTask: backfills.claim,
            commands.FinishTask: backfills.finish,
            commands.EndBackfill: backfills.end,
            commands.DateIncident: dating.take,
            commands.Release: overrides.release,
            commands.AcceptBaseline: overrides.accept,
            commands.AnswerReview: Reviews(parts.state).answer,
            commands.TurnedAway: overrides.turned_away,
        }

    def apply(self, command: Command) -> Outcome:
        try:
            return self._handlers[type(command)](command)
        except RefusedError as refusal:
            return Outcome(False, str(refusal))
