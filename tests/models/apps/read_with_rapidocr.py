"""Draws three lines of text and reads them back."""

import sys

import numpy as np
from PIL import Image, ImageDraw
from rapidocr import RapidOCR

page = Image.new("RGB", (640, 240), "white")
text = "The ferry leaves at 6:45\nfrom the north harbour.\nTickets cost 12 euros"
ImageDraw.Draw(page).multiline_text((30, 30), text, "black", font_size=40, spacing=24)

reader = RapidOCR()
result = reader(np.asarray(page))
np.savez(
    sys.argv[1],
    runtime=type(reader.text_rec.session.session).__module__,
    lines=result.txts,
    boxes=result.boxes,
    scores=result.scores,
)
