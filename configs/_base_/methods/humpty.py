# Humpty: a graph autoencoder's reconstruction error on SoftMax's feature map.
_base_ = 'softmax.py'
scorer = dict(type='Humpty')
