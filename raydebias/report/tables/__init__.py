"""Tables of numbers, and the formats that they are written in. A table that only the page shows is in its section."""
