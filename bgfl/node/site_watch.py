"""Following an operator's changes to the site file while the node runs."""

import logging
from pathlib import Path

from bgfl.node.site import Site
from bgfl.node.site_file import read_site_file
from bgfl.protocol.errors import InputError

log = logging.getLogger(__name__)

_LIVE = ("datasets", "trust", "position", "compute")


class SiteWatch:
    def __init__(self, path: Path, site: Site) -> None:
        self._path, self._site, self._fault = path, site, ""
        self._saved = self._when_saved()

    def current(self) -> Site:
        """A new object each time that the file is saved. While it has a mistake, the last good one applies."""
        if (saved := self._when_saved()) == self._saved:
            return self._site
        try:
            site, _ = read_site_file(self._path, may_offer_nothing=True)
        except InputError as error:
            if self._fault != str(error):
                log.warning("%s. The settings from before still apply", error)
            self._fault = str(error)
            return self._site
        self._saved, self._fault = saved, ""
        self._site = self._site.model_copy(update={name: getattr(site, name) for name in _LIVE})
        log.info("read %s again; it offers %s", self._path, ", ".join(site.datasets) or "no data")
        if fixed := [name for name, value in site if getattr(self._site, name) != value]:
            log.warning("a change of %s takes a restart", " or ".join(fixed))
        return self._site

    def _when_saved(self) -> int | None:
        try:
            return self._path.stat().st_mtime_ns
        except OSError:
            return None
