"""What someone who may operate for only some teams can ask of the engine."""

from msgspec import structs

from lineage_sentinel.alerting.routing import team_in_charge, team_of
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.model.commands import AddSilence, AnswerReview, Command, EndSilence, Merge
from lineage_sentinel.model.errors import ForbiddenError, UsageError
from lineage_sentinel.model.notifications import Silence
from lineage_sentinel.model.teams import Teams
from lineage_sentinel.store.view import View


def within(teams: Teams, command: Command, view: View) -> Command:
    """The command, if all that it changes is of those teams. Raises ForbiddenError."""
    allowed = _as_named(teams, command, view)
    if not isinstance(command, AnswerReview):  # any other is carried out on a merged one's heir
        for label in _incidents_named(command):
            heir = view.heir(view.incident(label))
            need(teams, {team_in_charge(heir, view.catalog)}, heir.label)
    return allowed


def _incidents_named(command: Command) -> list[str]:
    if isinstance(command, Merge):
        return [command.incident, command.into]
    return [label] if (label := getattr(command, "incident", None)) else []


def _as_named(teams: Teams, command: Command, view: View) -> Command:
    if isinstance(command, AddSilence) and command.incident is None:
        return _own_silence(teams, command, view)
    if isinstance(command, EndSilence):
        if silence := view.silences.called(command.silence):
            need(teams, teams_of_silence(silence, view), silence.label)
    elif labels := _incidents_named(command):
        for incident in map(view.incident, labels):
            need(teams, {team_in_charge(incident, view.catalog)}, incident.label)
    elif dataset := getattr(command, "dataset", None):
        need(teams, {team_of(dataset, view.catalog)}, dataset.name)
    else:
        raise ForbiddenError(f"this is about every team, and you may act only for {teams}")
    return command


def is_about_own(command: Command, view: View) -> bool:
    """Whether the asker could have given that command, had they the right to operate."""
    if isinstance(command, AddSilence) and command.incident is None:
        return any(team in view.teams for team in command.teams or _owners_named(command, view))
    if isinstance(command, EndSilence):
        return False  # nothing is kept of what it covered; its incidents' timelines have it
    try:
        _as_named(view.teams, command, view)
    except UsageError:
        return False
    return True


def need(teams: Teams, owners: set[str | None], subject: str) -> None:
    if others := _others(teams, owners):
        whose = f"{subject} concerns {', '.join(others)}"
        raise ForbiddenError(f"{whose}, and you may act only for {teams}")


def _others(teams: Teams, owners: set[str | None]) -> list[str]:
    return sorted(owner or "no team" for owner in owners if owner not in teams)


def may_end(teams: Teams, silence: Silence, view: View) -> bool:
    return not teams.is_limited or not _others(teams, teams_of_silence(silence, view))


def teams_of_silence(silence: Silence, view: View) -> set[str | None]:
    """Those whose tables it covers. One that covers none yet is of those who set it."""
    if silence.fault:
        return {silence.fault.team}
    covered = view.silences.covered_by(silence)
    owners = {team_of(dataset, view.catalog) for dataset in covered}
    return owners or {*(silence.teams or ())} or {None}


def _own_silence(teams: Teams, command: AddSilence, view: View) -> AddSilence:
    """Its pattern may match other teams' tables, now or later, and covers none of them."""
    named = _owners_named(command, view)
    if named and not any(team in teams for team in named):
        need(teams, named, command.pattern)
    return structs.replace(command, teams=sorted(teams.names))


def _owners_named(command: AddSilence, view: View) -> set[str | None]:
    asked = Silence(0, command.pattern, view.now, command.end, "", "", command.namespace)
    return {team_of(name, view.catalog) for name in Silences(view.catalog).covered_by(asked)}
