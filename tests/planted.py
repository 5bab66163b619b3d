"""Bad batches whose other cells are marked, so that any output can be searched for them."""

import gzip
import io
import json
import re

import openpyxl
import pandas as pd

CARD, MAIL, NAME = "4000000000000002", "zqx@example.test", "Zqx"
ROW = f"{CARD},{MAIL},{NAME}"
HEAD = "id,mail,name,score\n" + f"{ROW},0.1\n" * 3
OBJECT = json.dumps({"id": CARD, "mail": MAIL, "name": NAME, "score": 0.1})


def leaked(text):
    return re.findall(f".{{0,60}}(?:{CARD}|{NAME}).{{0,60}}", text, re.IGNORECASE)


def _workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def _parquet(**columns):
    return pd.DataFrame({"id": [CARD] * 2, "mail": MAIL, **columns}).to_parquet()


_TEXT = {
    "stray comma": f"{HEAD}{ROW}, Ann,0.2\n",
    "short row": f"{HEAD}{CARD},{MAIL}\n",
    "shifted name": f"{HEAD}1,2,0.2,{NAME}\n",
    "shifted number": f"{HEAD}1,2,0.2,{CARD}\n",
    "open quote": f'{HEAD}{CARD},"{MAIL},{NAME},0.2\n',
    "quoted rest": f'{HEAD}1,2,3,"0.2\n{ROW},0.3"\n',
    "no header": f"{ROW},0.1\n{ROW},0.2\n",
    "no header, one row": f"{ROW},0.1\n",
    "no header, words": f"{NAME},yes\n{NAME} Roe,no\n",
    "no header, no first score": f"{NAME},NA\n{NAME},0.2\n",
    "title": f"Report for {NAME}\nid,risk\n{CARD},0.1\n",
    "total": f"{HEAD}Total,{MAIL},{NAME},0.3\n",
    "cut JSON": f"{OBJECT}\n{OBJECT[:-4]}",
    "JSON list": f"{OBJECT}\n[{OBJECT}]\n",
    "JSON lines keyed by people": "".join(
        json.dumps({person: {"score": 0.1}}) + "\n" for person in [NAME, NAME, NAME, "other"]
    ),
    "JSON keyed by people": json.dumps({NAME: 0.1, MAIL: 0.2}),
}
BAD_BATCHES = {name: text.encode() for name, text in _TEXT.items()} | {
    "UTF-16": f"{HEAD}{ROW}, Ann,0.2\n".encode("utf-16"),
    "Latin-1": f"{HEAD}{ROW}, Zoë,0.2\n".encode("latin-1"),
    "cut gzip": gzip.compress(HEAD.encode())[:-9],
    "xlsx, no header": _workbook([CARD, MAIL, NAME, 0.1], [CARD, MAIL, NAME, 0.2]),
    "xlsx, shifted": _workbook(["id", "score"], [1, 0.1], [2, MAIL]),
    "Parquet, text": _parquet(score=["0.1", MAIL]),
    "Parquet, bytes": _parquet(score=[b"0.1", b"\xff" + MAIL.encode()]),
    "Parquet, no score": _parquet(),
}
