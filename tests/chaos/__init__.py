"""The crash campaign, which docs/internals/crash-campaign.md describes."""
