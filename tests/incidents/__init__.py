"""Incidents staged on real servers, and a judge of what rep finds in their recordings."""
