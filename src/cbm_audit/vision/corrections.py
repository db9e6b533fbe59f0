"""How one kind of network makes its own old stores stale, and no other kind's."""

from cbm_audit.core.settings import Section


class Correctable(Section):
    def corrections(self) -> list[str]:
        """What each earlier revision of this kind got wrong, oldest first. `status` shows it. Only ever append."""
        return []
