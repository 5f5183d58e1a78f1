"""Time each interface in a new process, here and in any other checkout of pczoo."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks import corpora

ROOT = Path(__file__).parent.parent
PRELUDE = """
import sys, time, warnings
import numpy as np, pandas as pd, pczoo
warnings.simplefilter("ignore")
data, scratch, quiet = sys.argv[1], sys.argv[2], {"random_state": 0, "verbose": False}
def folder(name): return [pczoo.read_folder(f"{data}/{name}", part) for part in ("train", "test")]
"""
MOVIES = "train, test = folder('movie_reviews')"
FITTED = f"{MOVIES}; model = pczoo.PCSLDA(**quiet).fit(train)"
WIDE = f"""{MOVIES}
table = pd.DataFrame(train.counts[:2711, :5140].toarray(), columns=train.vocabulary[:5140])
table.to_csv(scratch + '/wide.csv'); pczoo.read_counts"""
EVENTS = "f'{data}/hospital_stays/events.csv.gz'"
PYTHON = {
    "zoo-toy": ("train, _ = folder('toy_bars')", "pczoo.fit_zoo(train, n_topics=4, **quiet)"),
    "zoo-compare": (MOVIES, "pczoo.compare(pczoo.fit_zoo(train, **quiet), test)"),
    "asymmetry": (FITTED, "pczoo.asymmetry(model, test.take(slice(40)))"),
    "posterior": (
        FITTED,
        "draws = pczoo.posterior(model, test.take(slice(20)))['posterior']['doc_topic']",
    ),
    "search": (MOVIES, "pczoo.search(pczoo.PCSLDA(**quiet), train)"),
    "read-counts": (WIDE, "pczoo.read_counts(f'{scratch}/wide.csv')"),
    "read-counts-pandas": (WIDE, "pd.read_csv(f'{scratch}/wide.csv')"),
    "read-events": (
        "pczoo.read_events",
        f"pczoo.read_events({EVENTS}, f'{{data}}/hospital_stays/outcomes.csv.gz', 'died')",
    ),
    "read-events-pandas": ("", f"pd.read_csv({EVENTS}, dtype=str)"),
    "read-texts": ("pczoo.read_texts", "pczoo.read_texts(f'{data}/reuters/docs.csv.gz', 'text')"),
}
"""What to do before the clock starts, and what to time."""
NEW = {
    "cross-compare": (MOVIES, "pczoo.cross_compare(train.take(slice(600)), **quiet)"),
    "prevalence": (
        FITTED,
        "pczoo.prevalence(model, test, 'x', pd.DataFrame({'x': np.arange(501)}))",
    ),
    "cross-fit": (FITTED, "pczoo.topic_outcomes(model, train)"),
    "browse": (FITTED, "pczoo.browse(model, test)"),
    "integrated": (FITTED, "model.predict_proba(test, integrated=True)"),
}
DRAWS = (
    "import arviz; print('effective', float(arviz.ess(draws.to_dataset())['doc_topic'].median()))"
)
STAYS = "{data}/hospital_stays"
OWN_SPLIT = "--split-column split --out {scratch}"
COMMANDS = {
    "compare-reuters": "compare {data}/reuters/docs.csv.gz --text text --min-docs 5 "
    f"--label {corpora.REUTERS_LABELS} {OWN_SPLIT}",
    "compare-stays": f"compare {STAYS}/events.csv.gz --outcomes {STAYS}/outcomes.csv.gz "
    f"--label {corpora.HOSPITAL_LABELS} {OWN_SPLIT}",
    "fit": "fit {data}/movie_reviews --out {scratch}/model",
    "fit-again": "fit {data}/movie_reviews --out {scratch}/model",
    "predict": "predict {scratch}/model {data}/movie_reviews --out {scratch}/out.csv",
}


def measure(name: str, checkout: Path, data: Path, scratch: Path) -> dict[str, float]:
    """Seconds, and NUTS's effective draws. Each command but "fit-again" starts with no cache."""
    cache = scratch / name.removesuffix("-again")
    environment = os.environ | {"PYTHONPATH": str(checkout), "XDG_CACHE_HOME": str(cache)}
    if name in COMMANDS:
        arguments = [
            "-m",
            "pczoo",
            *(word.format(data=data, scratch=scratch) for word in COMMANDS[name].split()),
        ]
    else:
        before, timed = (PYTHON | NEW)[name]
        lines = [
            PRELUDE,
            before,
            "began = time.perf_counter()",
            timed,
            "print('seconds', time.perf_counter() - began)",
        ]
        arguments = [
            "-c",
            "\n".join([*lines, DRAWS] if name == "posterior" else lines),
            str(data),
            str(scratch),
        ]
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=checkout, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    if name in COMMANDS:
        return {"seconds": time.perf_counter() - began}
    return {figure: float(value) for figure, value in map(str.split, done.stdout.splitlines())}


def main() -> None:
    """Run each job here, and then in the other checkout."""
    parser = corpora.parser(__doc__)
    parser.add_argument("--against", type=Path, help="another checkout, such as the last release")
    parser.add_argument("--parts", nargs="+", default=[*PYTHON, *NEW, *COMMANDS])
    options = parser.parse_args()
    with TemporaryDirectory() as ours, TemporaryDirectory() as theirs:
        for name in options.parts:
            found = {"here": measure(name, ROOT, options.data.resolve(), Path(ours))}
            if options.against and name not in NEW and "pandas" not in name:
                found["there"] = measure(
                    name, options.against.resolve(), options.data.resolve(), Path(theirs)
                )
            corpora.show(name, pd.DataFrame(found))


if __name__ == "__main__":
    main()
