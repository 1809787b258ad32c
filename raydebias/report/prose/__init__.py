"""What a report says in words. The page, the terminal, frontier.json and a model's card share these sentences."""
