"""The crash campaign, which docs/crash-campaign.md describes."""
