"""What a piece of GoogleSQL mentions, found from its words alone.

Every run asks this of every query, and a full parser takes longer to import than an idle run.
"""
