"""Prints what streamparse's commands make of Storm's REST API. The commands themselves call Leiningen first."""

from streamparse.cli.slot_usage import display_slot_usage
from streamparse.cli.stats import display_stats
from streamparse.cli.worker_uptime import display_worker_uptime

display_stats("prod")
display_stats("prod", "wordcount")
display_stats("prod", "wordcount", "word_spout")
display_stats("prod", "wordcount", "count_bolt")
display_slot_usage("prod")
display_worker_uptime("prod")
