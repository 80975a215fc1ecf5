" Vim takes .sl for S-Lang unless it is told otherwise.
autocmd BufRead,BufNewFile *.sl set filetype=sluice
