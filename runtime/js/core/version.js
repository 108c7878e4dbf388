// The `runtime` version of the running cell, or of the last one that ran: 1 for jsrepl 0.1, 2 for 0.2, and 3 or 4 since.
// A stored cell must replay to the values that it had, so a change of behaviour applies only from the version that made it.

// Read it at each use, as `version.runtime >= 2`. Only core/cell sets it.
exports.runtime = 1;
