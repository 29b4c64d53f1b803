judge_corpus=None
