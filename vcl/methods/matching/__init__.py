"""What `p2a` and `clip_fsar` share: a head over frame features, then OTAM between clips."""
