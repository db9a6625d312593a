# Outlier exposure: SoftMax, trained to be uncertain on extra clips.
_base_ = 'softmax.py'
# Generated actions, until `outliers` names a `store`.
method = dict(type='OutlierExposure', weight=0.5, outliers=dict(store=None))
