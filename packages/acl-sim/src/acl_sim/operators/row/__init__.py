"""What a row of the operator table is made of. `acl_sim.operators.signature` writes one."""
