"""The only importer of Ray: starting it, placing and supervising workers, and jobs."""
