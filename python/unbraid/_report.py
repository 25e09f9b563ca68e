"""The report as a Python object."""

import html
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from ._data import Recording, Sensors
from ._files import FileName, write_whole
from ._native import ffi


@dataclass(frozen=True)
class Report:
    """A self-contained page. A notebook shows it inline."""

    html: str = field(repr=False)

    def save(self, path: FileName) -> None:
        write_whole(path, self.html)

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" title="unbraid report" '
            'sandbox="allow-scripts" allow="clipboard-write" '
            'style="width:100%;height:800px;border:0"></iframe>'
        )


class ReportOptions:
    """An unbraid_report_options, with everything that it points to."""

    def __init__(
        self,
        recording: Recording,
        title: str | None,
        references: Recording | None,
        positions: ArrayLike | None,
        audio: bool,
    ) -> None:
        self.c = ffi.new("unbraid_report_options *", {"audio": bool(audio)})
        if title is not None:
            self.c.title = self._title = ffi.new("char[]", str(title).encode())
        if references is not None:
            self._references = references
            self.c.references = references.data
        if positions is not None:
            self._sensors = Sensors(recording.channels, None, positions)
            self.c.sensors = self._sensors.c
