"""Fetches each airing's excerpt from its worker into the evidence directory."""

from pathlib import Path

from monitor import events
from monitor.config import EvidenceSettings
from monitor.daemon.protocol.messages import ExcerptRequest
from monitor.daemon.supervisor.background import run_in_background
from monitor.daemon.supervisor.worker_supervisor import WorkerSupervisor
from monitor.errors import UserError
from monitor.outputs import EvidenceDirectory
from monitor.web import Evidence


class EvidenceStore:
    def __init__(self, state_dir: Path, settings: EvidenceSettings) -> None:
        self._directory = EvidenceDirectory(state_dir, settings.quota)
        self._margin_seconds = settings.margin
        self._pending: set[str] = set()

    def reserve_paths(self, airing: events.Airing) -> events.Evidence:
        """Return the paths that `collect_evidence` will write, relative to `state_dir`."""
        self._pending.add(airing.id)
        return self._directory.get_event_paths(airing.id)

    async def collect_evidence(
        self, airing: events.Airing, supervisor: WorkerSupervisor, *, is_unix_time: bool = False
    ) -> events.Evidence:
        start, end, directory = airing.start, airing.end, self._directory
        request = ExcerptRequest(airing.channel, start, end, self._margin_seconds, is_unix_time)
        try:
            excerpt = await supervisor.fetch_excerpt(request, directory.get_excerpt_path(airing.id))
        except UserError as error:
            stored = await run_in_background(directory.store_failure, airing.id, str(error))
        else:
            lead_seconds, thumbnail = start - excerpt.first_picture_time, excerpt.thumbnail
            stored = await run_in_background(
                directory.store_result, airing.id, lead_seconds, thumbnail
            )
        self._pending.discard(airing.id)
        return stored

    def find_evidence(self, airing_id: str) -> Evidence:
        if airing_id in self._pending:
            raise UserError("the evidence is still being written")
        return Evidence(*self._directory.find_evidence(airing_id))
