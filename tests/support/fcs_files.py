"""Writes FCS files as instruments do, in more ways than FlowIO can."""

from pathlib import Path

import numpy as np


def save_fcs(path, events, channels, types="<f4", version="3.1", **keywords):
    """`channels` are "channel" or "channel:marker". A keyword of None is left out."""
    types = [types] * len(channels) if isinstance(types, str) else types
    record = np.dtype([("", code) for code in types])
    data = np.array([tuple(event) for event in events], record).tobytes()
    start, stop = 4096, 4096 + len(data) - 1
    text = {"MODE": "L", "NEXTDATA": 0, "PAR": len(channels), "TOT": len(events)}
    text["DATATYPE"] = {"f4": "F", "f8": "D"}.get(types[0][1:], "I")
    text["BYTEORD"] = "1,2,3,4" if types[0][0] == "<" else "4,3,2,1"
    text |= {} if version == "2.0" else {"BEGINDATA": start, "ENDDATA": stop}
    for n, name in enumerate(channels, 1):
        channel, _, marker = name.partition(":")
        text |= {f"P{n}N": channel, f"P{n}S": marker or None, f"P{n}E": "0,0", f"P{n}R": 1024}
        text[f"P{n}B"] = 8 * record[n - 1].itemsize
    pairs = "".join(
        f"${k}|{str(v).replace('|', '||')}|" for k, v in (text | keywords).items() if v is not None
    )
    places = "".join(f"{place:8}" for place in (58, 58 + len(pairs.encode()), start, stop, 0, 0))
    Path(path).write_bytes(f"FCS{version}    {places}|{pairs}".encode().ljust(start) + data)
    return Path(path)


def spillover_text(channels, matrix):
    return ",".join(map(str, [len(channels), *channels, *np.ravel(matrix)]))
