"""From what the checks found to a verdict for each concept. docs/verdicts.md states the rules."""
