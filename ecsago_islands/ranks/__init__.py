"""The processes of a job: their launcher, their devices and their messages."""
