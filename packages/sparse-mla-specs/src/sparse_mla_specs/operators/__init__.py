"""The operators of a served layer, beside `sparse_flash_mla`: a folder and a table row each."""
