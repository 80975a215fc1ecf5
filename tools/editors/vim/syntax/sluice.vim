if exists("b:current_syntax")
  finish
endif

syntax iskeyword @,48-57,_,.,192-255
syntax keyword sluiceKeyword any break call cancel case continue counting default else for func
syntax keyword sluiceKeyword go if import kernel prioritized range return scope select try
syntax keyword sluiceBuiltIn after all_gather all_reduce append barrier broadcast cap close copy
syntax keyword sluiceBuiltIn delete fail gradients len link make print sleep ticker tied
syntax keyword sluiceType BOOL INT8 UINT8 INT32 INT64 FLOAT16 BFLOAT16 FLOAT32 FLOAT64 STRING
syntax keyword sluiceConstant true false inf nan
syntax match sluiceType "\<\(channel\|list\|map\|resource\)\ze<"
syntax match sluiceConstant "\<\(0[xX]\x\+\|\.\?\d[0-9_.]*\([eE][-+]\?\d\+\)\?\)"
syntax match sluiceKeyword "<-"
syntax region sluiceString start=+"+ skip=+\\.+ end=+"+ oneline
syntax region sluiceString start=+'+ end=+'+ oneline
syntax region sluiceName start=+`+ skip=+\\.+ end=+`+ oneline
syntax match sluiceComment "//.*\|\%^#!.*"
syntax region sluiceComment start="/\*" end="\*/"

highlight default link sluiceKeyword Statement
highlight default link sluiceBuiltIn Function
highlight default link sluiceType Type
highlight default link sluiceConstant Constant
highlight default link sluiceString String
highlight default link sluiceComment Comment

let b:current_syntax = "sluice"
