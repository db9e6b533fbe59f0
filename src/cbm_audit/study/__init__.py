"""The workflow: config, plan and stages."""
