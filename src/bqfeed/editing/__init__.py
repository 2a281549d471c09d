"""What the console can change in a project. Each change is a new text for feeds.yaml."""
