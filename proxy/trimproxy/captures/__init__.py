"""Requests as they were received and as they were sent, kept in a folder when the policy sets `capture`.

A capture is one request's file. `capture` makes it, `redacting` takes the keys out of it, `folder` keeps the files
within their limits, and `recorder` has all that done off the request path.
"""
