"""The classes and videos that each cell gets wrong most."""

from vcl.report.results.predictions import class_accuracies, predictions_of, video_accuracies
from vcl.report.results.runs import SweepResults
from vcl.report.tables.text import TextCell, TextTable

_MAX_CELLS = 12
_ROWS_PER_CELL = 5


def mistake_tables(sweep: SweepResults) -> list[TextTable]:
    finished = [cell for cell in range(len(sweep.plan.cells)) if sweep.counted(cell)]
    header = ["Accuracy (%)", "Most often taken for"]
    notes = [f"The worst {_ROWS_PER_CELL} of each cell, over all its seeds."]
    if len(finished) > _MAX_CELLS:
        notes.append(f"Only the first {_MAX_CELLS} cells are shown. --where selects others.")
    classes = TextTable("Worst classes", ["Cell", "Data set", "Class", *header], [], notes)
    videos = TextTable("Worst videos", ["Cell", "Data set", "Video", "Class", *header], [], notes)
    for cell in finished[:_MAX_CELLS]:
        if (predictions := predictions_of(sweep, sweep.counted(cell))) is None:
            continue
        for table, worst in ((classes, class_accuracies), (videos, video_accuracies)):
            for *names, accuracy, taken_for in worst(predictions)[:_ROWS_PER_CELL].rows():
                if taken_for is not None:
                    texts = [sweep.labels.describe_cell(cell), *names, f"{accuracy:.1f}", taken_for]
                    table.rows.append(list(map(TextCell, texts)))
    return [table for table in (classes, videos) if table.rows]
