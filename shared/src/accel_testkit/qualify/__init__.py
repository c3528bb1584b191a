"""`accel-testkit qualify`: the doctor, every suite and every card, in one report."""
