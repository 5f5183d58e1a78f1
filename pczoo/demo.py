"""The zoo on the toy bars and on real text:  python -m pczoo.demo [FOLDER]."""

import sys
from pathlib import Path

import pczoo
from pczoo import datasets, plots


def toy(out: Path) -> None:
    """Figure B.1 of Hughes et al., scored on fresh documents."""
    train, test = datasets.toy_bars(500, random_state=0), datasets.toy_bars(500, random_state=1)
    zoo = list(pczoo.ZOO)
    models = pczoo.fit_zoo(
        *train, models=zoo, n_topics=4, label_weight=100, random_state=0, **pczoo.PAPER
    )
    result = pczoo.compare(models, *test)
    print(f"Toy bars: is the needle there?\n\n{result}\n")
    plots.figure_b1(result).savefig(out / "figure_b1.png", dpi=110)


def addresses(out: Path) -> None:
    """Predict the president's party from a passage of an address that training never saw."""
    corpus = pczoo.read_texts(datasets.state_of_the_union(), "text", "party", keep="speech")
    train, test = corpus.split(0.25, group="speech", min_docs=5)
    result = pczoo.compare(pczoo.fit_zoo(train, n_topics=10, random_state=0), test)
    print(f"State of the Union addresses since 1945: which party?\n\n{result}\n")
    plots.landscape(result).figure.savefig(out / "landscape.png", dpi=110)  # type: ignore[union-attr]
    result.report(out / "report.html", "Party, from passages of the State of the Union")


def main() -> None:
    """Print both tables, and write the figures and the report."""
    out = Path(sys.argv[1] if len(sys.argv) > 1 else "demo-output")
    out.mkdir(parents=True, exist_ok=True)
    toy(out)
    addresses(out)
    print(f"Wrote figure_b1.png, landscape.png and report.html in {out}/")


if __name__ == "__main__":
    main()
