"""Each chart is described once, in the terms of description.py. draw_for_page.py and draw_for_print.py draw any."""
