"""What each client and user has spent today, and the refusal of those who have reached a spending cap.

An account is a tenant, or one of its users. What a user spends is in the tenant's account too.
A day is a UTC day.
A deposit is what a request under way is taken to cost. Its real cost takes its place, once that is known.

`accounts` counts in one worker's memory, `sharing` passes those counts through the store, and `gate` applies the caps.
`metering` finds out what a call used where the pipeline would not.
"""
