"""Ship the top-level ``configs`` folder inside the package. The rest is in pyproject.toml."""

from setuptools import find_namespace_packages, setup

configs = find_namespace_packages('configs', exclude=['*__pycache__'])

setup(
    packages=[
        *find_namespace_packages(include=['mmossar', 'mmossar.*'], exclude=['*__pycache__']),
        'mmossar.configs',
        *(f'mmossar.configs.{name}' for name in configs),
    ],
    package_dir={'mmossar.configs': 'configs'},
    package_data={'': ['*.csv', '*.html', '*.json', '*.pth', '*.txt']},
)
