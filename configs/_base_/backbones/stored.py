# Features from `mmossar extract`, or folders of .t7 vectors.
backbone = dict(type='Stored', transforms=dict(draw=dict(type='DrawFeatures')))
